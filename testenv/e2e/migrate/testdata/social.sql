-- A social network as Rails makes one: wide tables, soft deletes, polymorphic relations, and many tables that hang from accounts.
CREATE TABLE accounts (
    id bigserial PRIMARY KEY, username varchar, display_name varchar, domain varchar, note text, private_key text, url varchar,
    avatar_file_name varchar, avatar_content_type varchar, avatar_file_size int, header_file_name varchar, header_content_type varchar,
    header_file_size int, inbox_url varchar, outbox_url varchar, locked boolean, discoverable boolean, suspended_at timestamp(6),
    created_at timestamp(6), updated_at timestamp(6));
CREATE TABLE users (id bigserial PRIMARY KEY, account_id bigint UNIQUE REFERENCES accounts, email varchar, encrypted_password varchar, locale varchar);
CREATE TABLE statuses (
    id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts, in_reply_to_id bigint REFERENCES statuses, text text,
    visibility int, bookmarks_count int, deleted_at timestamp(6));
CREATE TABLE favourites (
    id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts, status_id bigint REFERENCES statuses, UNIQUE (account_id, status_id));
CREATE TABLE bookmarks (id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts, status_id bigint REFERENCES statuses);
CREATE TABLE mentions (
    id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts, status_id bigint REFERENCES statuses, silent boolean,
    UNIQUE (account_id, status_id));
CREATE TABLE tags (id bigserial PRIMARY KEY, name varchar, usable boolean);
CREATE TABLE taggings (id bigserial PRIMARY KEY, tag_id bigint REFERENCES tags, taggable_type varchar, taggable_id bigint, deleted_at timestamp(6));
CREATE TABLE reactions (id bigserial PRIMARY KEY, target_type varchar, target_id varchar, emoji varchar);
CREATE TABLE notifications (id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts, activity_type varchar, activity_id bigint);
CREATE TYPE previewable AS ENUM ('App\Models\Status', 'App\Models\Account');
CREATE TABLE previews (id bigserial PRIMARY KEY, source_type previewable, source_id bigint, title varchar, UNIQUE (source_type, source_id));
CREATE TABLE drafts (id bigserial PRIMARY KEY, owner_type varchar, owner_id bigint);
SELECT format('CREATE TABLE %I (id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts, target_account_id bigint REFERENCES accounts,
    comment text, UNIQUE (account_id, target_account_id))', name)
FROM unnest('{follows,follow_requests,blocks,mutes,reports,account_notes,account_migrations,endorsements}'::text[]) name \gexec
SELECT format('CREATE TABLE %I (id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts, title text)', name)
FROM unnest('{lists,polls,filters,imports,invites,markers,access_tokens,account_aliases,scheduled_posts}'::text[]) name \gexec

INSERT INTO accounts (id, username, display_name, private_key) VALUES (1, 'one', 'One', 'hidden'), (2, 'two', 'Two', 'hidden');
INSERT INTO users VALUES (1, 1, 'hidden@example.com', 'hidden', 'en');
INSERT INTO statuses VALUES (1, 1, NULL, 'Low tide', 0, 7, NULL), (2, 2, 1, 'Where?', 0, 0, NULL), (3, 2, 1, 'hidden', 0, 0, '2024-01-02');
INSERT INTO favourites VALUES (1, 1, 1), (2, 2, 1);
INSERT INTO mentions VALUES (1, 2, 1);
INSERT INTO tags VALUES (1, 'sea'), (2, 'of an account'), (3, 'taken off');
INSERT INTO taggings VALUES (1, 1, 'Status', 1, NULL), (2, 2, 'Account', 1, NULL), (3, 3, 'Status', 1, '2024-01-02');
INSERT INTO reactions VALUES (1, 'Status', '1', 'fish'), (2, 'Account', '1', 'wave');
INSERT INTO notifications VALUES (1, 1, 'Status', 1), (2, 1, 'Favourite', 1);
INSERT INTO previews VALUES (1, 'App\Models\Status', 1, 'Of a status'), (2, 'App\Models\Account', 1, 'Of an account');
INSERT INTO drafts VALUES (1, 'Status', 1);
ANALYZE statuses, taggings, reactions, notifications;
