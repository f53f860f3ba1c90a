-- A social network. Likes and a post's subject are polymorphic, so they have no foreign key.

CREATE TABLE accounts (
    id           bigint PRIMARY KEY,
    handle       text NOT NULL UNIQUE,
    email        text NOT NULL,
    suspended_at timestamptz
);

CREATE TABLE photos (
    id      bigint PRIMARY KEY,
    caption text NOT NULL
);

CREATE TABLE polls (
    id       bigint PRIMARY KEY,
    question text NOT NULL
);

CREATE TABLE links (
    id    bigint PRIMARY KEY,
    title text NOT NULL
);

CREATE TABLE posts (
    id           bigint PRIMARY KEY,
    account_id   bigint NOT NULL REFERENCES accounts,
    html         text NOT NULL,
    photo_ids    bigint[] NOT NULL DEFAULT '{}',
    subject_type text,
    subject_id   bigint,
    reply_to_id  bigint REFERENCES posts,
    visibility   text NOT NULL DEFAULT 'public',
    deleted_at   timestamptz
);

CREATE TABLE likes (
    account_id  bigint REFERENCES accounts,
    target_type text,
    target_id   bigint,
    PRIMARY KEY (target_type, target_id, account_id)
);
