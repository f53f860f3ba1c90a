-- Composite keys, odd names and empty joins, for library.pgsync.json.
CREATE TYPE binding AS ENUM ('cloth', 'paper');
CREATE SCHEMA people;
CREATE TABLE publishers (id int PRIMARY KEY, name text, city text);
CREATE TABLE "Books" (
    shelf text, "No" int, isbn text, title text, pages int, lent boolean, price numeric(6, 2), binding binding,
    facts jsonb, printed timestamptz, codes text[], "yes" text, "a: #b ${c}" text,
    publisher_id int REFERENCES publishers, reprinter_id int REFERENCES publishers,
    PRIMARY KEY (shelf, "No"));
CREATE TABLE chapters (
    shelf text, book_no int, place int, heading text,
    PRIMARY KEY (shelf, book_no, place), FOREIGN KEY (shelf, book_no) REFERENCES "Books");
CREATE TABLE people.authors (id int PRIMARY KEY, first text, last text);
CREATE TABLE subjects (id int PRIMARY KEY, name text, note text);
CREATE TABLE book_authors (
    id int PRIMARY KEY, shelf text, book_no int, author_id int REFERENCES people.authors,
    FOREIGN KEY (shelf, book_no) REFERENCES "Books");
CREATE TABLE publisher_subjects (
    publisher_id int REFERENCES publishers, subject_id int REFERENCES subjects, PRIMARY KEY (publisher_id, subject_id));
CREATE TABLE offices (id int PRIMARY KEY, publisher_id int REFERENCES publishers, town text);

INSERT INTO publishers VALUES (1, 'North-Star', 'Oslo'), (2, 'Quay', NULL), (3, 'Idle', '');
INSERT INTO "Books" VALUES
    ('a', 1, '1-23_4', 'Tides', 120, true, 9.50, 'cloth', '{"size": {"cm": [20, 13]}, "lang": "no", "rare": true}',
     '2020-01-02 03:04:05Z', '{x-1,y-2}', 'y', 'odd', 1, 2),
    ('a', 2, NULL, '', 0, false, 7.25, 'paper', '{"lang": "en"}', NULL, NULL, NULL, NULL, 2, NULL),
    ('b', 1, '9', 'Ice', NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL);
INSERT INTO chapters VALUES ('a', 1, 1, 'Ebb-tide'), ('a', 1, 2, 'Flood'), ('a', 2, 1, NULL);
INSERT INTO people.authors VALUES (1, 'First', 'Author'), (2, NULL, 'Second');
INSERT INTO book_authors VALUES (1, 'a', 1, 1), (2, 'a', 1, 2), (3, 'b', 1, 2);
INSERT INTO subjects VALUES (1, 'sea-life', 'wet'), (2, 'maps', 'dry');
INSERT INTO publisher_subjects VALUES (1, 1), (1, 2), (2, 2);
INSERT INTO offices VALUES (1, 1, 'Bergen'), (2, 2, 'Hull');
