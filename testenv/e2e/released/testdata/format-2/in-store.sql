-- The store's files have these changes and their marks. The indexes lack them.
UPDATE authors SET name = 'Renamed' WHERE id = 3;
UPDATE books SET price = 99.50 WHERE id = 5;
DELETE FROM books WHERE id = 6;
