-- The indexes have these changes.
DELETE FROM books WHERE id = 40;
UPDATE books SET title = 'Second edition' WHERE id = 1;
