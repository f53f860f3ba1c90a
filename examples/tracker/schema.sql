-- An issue tracker. Projects lie in a tree of groups, and a member of a group may read all projects below it.

CREATE TABLE users (
    id    bigint PRIMARY KEY,
    login text NOT NULL UNIQUE
);

CREATE TABLE groups (
    id        bigint PRIMARY KEY,
    parent_id bigint REFERENCES groups,
    name      text NOT NULL
);

CREATE TABLE projects (
    id       bigint PRIMARY KEY,
    group_id bigint NOT NULL REFERENCES groups,
    name     text NOT NULL,
    public   boolean NOT NULL
);

CREATE TABLE memberships (
    scope_type text CHECK (scope_type IN ('Group', 'Project')),
    scope_id   bigint,
    user_id    bigint REFERENCES users,
    expires_at timestamptz,
    PRIMARY KEY (scope_type, scope_id, user_id)
);

CREATE TABLE issues (
    id           bigint PRIMARY KEY,
    project_id   bigint NOT NULL REFERENCES projects,
    author_id    bigint NOT NULL REFERENCES users,
    parent_id    bigint REFERENCES issues,
    title        text NOT NULL,
    confidential boolean NOT NULL DEFAULT false
);

CREATE TABLE labels (
    id   bigint PRIMARY KEY,
    name text NOT NULL
);

CREATE TABLE issue_labels (
    issue_id bigint REFERENCES issues ON DELETE CASCADE,
    label_id bigint REFERENCES labels,
    position integer NOT NULL,
    PRIMARY KEY (issue_id, label_id)
);

CREATE TABLE time_entries (
    id       bigint PRIMARY KEY,
    issue_id bigint NOT NULL REFERENCES issues ON DELETE CASCADE,
    hours    numeric(5, 2) NOT NULL
);
