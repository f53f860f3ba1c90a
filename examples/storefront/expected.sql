-- What waldex.yaml means, in SQL, for a session in UTC.

CREATE VIEW expected_documents AS
SELECT p.id::text AS id,
    p.attributes || jsonb_build_object(
        'id', p.id, 'list_price', p.list_price, 'price', coalesce(offer.price, p.list_price), 'offer', to_jsonb(offer),
        'currency', (SELECT currency FROM settings),
        'brand', (SELECT name FROM brands WHERE id = (p.supplier ->> 'brand_id')::bigint),
        'name_en', en.name, 'name_de', coalesce(de.name, en.name),
        'stores', ARRAY(
            SELECT jsonb_build_object('town', town, 'location', jsonb_build_object('lat', latitude, 'lon', longitude))
            FROM stock JOIN stores ON id = store_id WHERE product_id = p.id AND quantity > 0 ORDER BY id)
    ) AS doc
FROM products p
LEFT JOIN translations en ON en.product_id = p.id AND en.locale = 'en'
LEFT JOIN translations de ON de.product_id = p.id AND de.locale = 'de'
LEFT JOIN LATERAL (
    SELECT price, ends_at FROM offers WHERE product_id = p.id AND starts_at <= now() AND ends_at > now() ORDER BY price, id LIMIT 1
) offer ON true
WHERE p.available_at <= now();
