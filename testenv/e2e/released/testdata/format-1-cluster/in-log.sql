-- These were flowing when the members were killed.
UPDATE authors SET name = 'Renamed' WHERE id = 3;
INSERT INTO books VALUES (101, 7, 'Late');
DELETE FROM books WHERE id = 98;
