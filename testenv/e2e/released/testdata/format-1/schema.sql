-- waldex stores the OIDs of the tables and of the publication. These come before the keys, which take more OIDs in
-- some versions of Postgres than in others.
CREATE TABLE authors (id int, name text);
CREATE TABLE books (id int, author_id int, title text, shelf text, price numeric, printed date, extra jsonb);
CREATE TABLE tags (id int, name text);
CREATE TABLE book_tags (book_id int, tag_id int);
CREATE PUBLICATION released FOR TABLE authors, books, tags, book_tags WITH (publish_via_partition_root);

ALTER TABLE authors ADD PRIMARY KEY (id);
ALTER TABLE books ADD PRIMARY KEY (id), ADD FOREIGN KEY (author_id) REFERENCES authors;
ALTER TABLE tags ADD PRIMARY KEY (id);
ALTER TABLE book_tags ADD PRIMARY KEY (book_id, tag_id), ADD FOREIGN KEY (book_id) REFERENCES books ON DELETE CASCADE,
    ADD FOREIGN KEY (tag_id) REFERENCES tags;

CREATE VIEW expected_books AS
SELECT b.id::text, jsonb_build_object(
    'id', b.id, 'title', title, 'shelf', shelf, 'price', price, 'printed', printed, 'extra', extra, 'cheap', price < 10,
    'author', jsonb_build_object('name', a.name),
    'tags', to_jsonb(ARRAY(SELECT name FROM book_tags JOIN tags t ON t.id = tag_id WHERE book_id = b.id ORDER BY t.id))) AS doc
FROM books b JOIN authors a ON a.id = author_id
WHERE shelf ~ '^\d+$'; -- the mapping rejects the others

CREATE VIEW expected_authors AS
SELECT id::text, jsonb_build_object(
    'name', name, 'books', to_jsonb(ARRAY(SELECT title FROM books WHERE author_id = a.id ORDER BY id))) AS doc
FROM authors a;

INSERT INTO authors SELECT i, 'Author ' || i FROM generate_series(1, 30) i;
INSERT INTO books
SELECT i, i % 30 + 1, 'Book ' || i, CASE i WHEN 3 THEN 'top' ELSE i::text END, i * 0.75, date '2020-01-01' + i, jsonb_build_object('pages', i * 10)
FROM generate_series(1, 40) i;
INSERT INTO tags VALUES (1, 'sea'), (2, 'été'), (3, 'maps');
INSERT INTO book_tags SELECT b, t FROM generate_series(1, 40) b, generate_series(1, 3) t WHERE (b + t) % 3 > 0;
