-- Format 1 holds these rightly.
CREATE TABLE authors (id int PRIMARY KEY, name text);
CREATE TABLE books (id int PRIMARY KEY, author_id int REFERENCES authors, title text);
-- It has the right rows of these, and makes wrong documents of them.
CREATE TYPE rank AS ENUM ('guest', 'staff', 'boss');
CREATE TABLE orders (id int PRIMARY KEY, state char(8), amount numeric);
CREATE TABLE badges (id int PRIMARY KEY, rank rank);
-- It has wrong rows of these.
CREATE TABLE notes (id int PRIMARY KEY, body json);
CREATE TABLE prices (id int PRIMARY KEY, yen money);
CREATE TABLE places (id int PRIMARY KEY);
CREATE EXTENSION citext;
CREATE TABLE people (name citext PRIMARY KEY, age int);

CREATE PUBLICATION released FOR TABLE authors, books, orders, badges, notes, prices, places, people WITH (publish_via_partition_root);

-- waldex stores the OIDs of the above, and this takes more of them with each version.
CREATE EXTENSION postgis;
ALTER TABLE places ADD spot geometry(Point, 4326);

CREATE VIEW expected_books AS
SELECT b.id::text, jsonb_build_object('title', title, 'author', a.name) AS doc FROM books b JOIN authors a ON a.id = author_id;

CREATE VIEW expected_authors AS
SELECT id::text, jsonb_build_object(
    'name', name, 'books', to_jsonb(ARRAY(SELECT title FROM books WHERE author_id = a.id ORDER BY id))) AS doc
FROM authors a;

CREATE VIEW expected_titles AS SELECT id::text, jsonb_build_object('title', title) AS doc FROM books;
CREATE VIEW expected_orders AS SELECT id::text, jsonb_build_object('id', id, 'cents', trunc(amount * 100)) AS doc FROM orders WHERE state <> 'gone';
CREATE VIEW expected_badges AS SELECT id::text, jsonb_build_object('rank', rank) AS doc FROM badges;
CREATE VIEW expected_places AS SELECT id::text, jsonb_build_object('spot', ST_AsGeoJSON(spot)::jsonb) AS doc FROM places;
CREATE VIEW expected_prices AS SELECT id::text, jsonb_build_object('yen', '$' || yen::numeric) AS doc FROM prices;
CREATE VIEW expected_people AS SELECT name::text, jsonb_build_object('age', age) AS doc FROM people;

CREATE VIEW expected_notes AS
SELECT id::text, jsonb_build_object('body', replace(body::text, '\ud83d', '\ufffd')::jsonb) AS doc FROM notes;

INSERT INTO authors SELECT i, 'Author ' || i FROM generate_series(1, 60) i;
INSERT INTO books SELECT i, i % 50 + 1, 'Book ' || i FROM generate_series(1, 100) i;
INSERT INTO orders VALUES (1, 'open', 19.99), (2, 'gone', 5), (3, 'open', 1);
INSERT INTO badges VALUES (1, 'guest'), (2, 'boss');
INSERT INTO notes VALUES (1, '{"text": "whole"}'), (2, '{"text": "half \ud83d"}');
INSERT INTO prices VALUES (1, 500);
INSERT INTO places VALUES (1, 'SRID=4326;POINT(18.07 59.33)');
INSERT INTO people VALUES ('Åsa', 30), ('åsa', 40), ('Bo', 50);
