INSERT INTO settings (currency) VALUES ('EUR');
INSERT INTO brands VALUES (1, 'Fjell'), (2, 'Brook');

INSERT INTO products VALUES
    (1, 39.90, '2024-01-01', '{"color": "red", "litres": 2}', '{"brand_id": 1}'),
    (2, 12.50, '2024-01-01', '{"color": "blue"}', '{"brand_id": 2}'),
    (3, 89.00, now() + interval '7 days', '{}', '{}');

INSERT INTO translations VALUES (1, 'en', 'Kettle'), (1, 'de', 'Wasserkocher'), (2, 'en', 'Mug'), (3, 'en', 'Toaster');

INSERT INTO offers VALUES
    (1, 1, 29.90, now() - interval '1 day', now() + interval '1 day'),
    (2, 2, 9.90, now() + interval '1 day', now() + interval '2 days');

INSERT INTO stores VALUES (1, 'Berlin', 52.52, 13.405), (2, 'Hamburg', 53.551, 9.994);
INSERT INTO stock VALUES (1, 1, 4), (1, 2, 0), (2, 2, 30);
