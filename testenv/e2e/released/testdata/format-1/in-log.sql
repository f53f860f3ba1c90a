-- Only the raft log has these changes.
UPDATE tags SET name = 'charts' WHERE id = 1;
INSERT INTO books VALUES (41, 7, 'Late', '41', 1, NULL, NULL);
DELETE FROM books WHERE id = 8;
