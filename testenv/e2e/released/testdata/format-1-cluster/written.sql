-- The indexes have these changes, and so tombstones.
DELETE FROM books WHERE id IN (99, 100);
