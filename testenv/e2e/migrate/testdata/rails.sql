-- As Active Record, Devise and Active Storage make tables.
CREATE TABLE users (
    id bigserial PRIMARY KEY, name varchar, email varchar NOT NULL UNIQUE, encrypted_password varchar NOT NULL,
    reset_password_token varchar, reset_password_sent_at timestamp(6), current_sign_in_ip inet, email_public boolean);
CREATE TABLE languages (code varchar PRIMARY KEY, name varchar);
CREATE TABLE articles (
    id bigserial PRIMARY KEY, title varchar, body text, search tsvector, metadata jsonb,
    author_id bigint NOT NULL REFERENCES users, editor_id bigint REFERENCES users, created_at timestamp(6) NOT NULL,
    written_in varchar REFERENCES languages, source_language varchar REFERENCES languages);
CREATE TABLE comments (id bigserial PRIMARY KEY, article_id bigint REFERENCES articles, user_id bigint REFERENCES users, body text);
CREATE TABLE article_images (id bigserial PRIMARY KEY, article_id bigint REFERENCES articles, caption varchar, data bytea);
CREATE TABLE article_scans (id bigserial PRIMARY KEY, article_id bigint REFERENCES articles);
CREATE TABLE tags (id bigserial PRIMARY KEY, name varchar);
CREATE TABLE taggings (
    id bigserial PRIMARY KEY, tag_id bigint REFERENCES tags, article_id bigint REFERENCES articles,
    created_at timestamp(6), updated_at timestamp(6));
CREATE TABLE categories (id bigserial PRIMARY KEY, name varchar);
-- has_and_belongs_to_many makes no key.
CREATE TABLE articles_categories (article_id bigint NOT NULL REFERENCES articles, category_id bigint NOT NULL REFERENCES categories);

INSERT INTO users VALUES (1, 'one', 'hidden@example.com', 'hidden', 'hidden', NULL, '127.0.0.1', true);
INSERT INTO languages VALUES ('en', 'English'), ('da', 'Danish');
INSERT INTO articles VALUES (1, 'Tides', 'text', 'hidden', '{"a": 1}', 1, NULL, '2024-01-02', 'en', 'da');
INSERT INTO comments VALUES (1, 1, 1, 'hidden');
INSERT INTO article_images VALUES (1, 1, 'Shore', 'hidden');
INSERT INTO article_scans (article_id) SELECT 1 FROM generate_series(1, 300);
INSERT INTO tags VALUES (1, 'sea');
INSERT INTO taggings VALUES (1, 1, 1);
ANALYZE articles, article_scans;
