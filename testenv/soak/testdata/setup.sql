-- What the reader relies on: each product has 100 in stock, and its title ends in its price in the region eu.
UPDATE stock SET quantity = 50;
UPDATE prices SET amount = 1 WHERE region = 'eu';
UPDATE products SET title = 'Kettle 1';

CREATE SEQUENCE passing START 2001;

CREATE PROCEDURE add_product() LANGUAGE sql AS $$
    WITH made AS (
        INSERT INTO products (id, seller_id, category_id, slug, title)
        SELECT n, 1 + n % 20, 1 + n % 200, 'passing-' || n, 'Kettle 1' FROM nextval('passing') n RETURNING id
    ), priced AS (
        INSERT INTO prices SELECT id, 'eu', 1 FROM made
    )
    INSERT INTO stock SELECT id, warehouse, 50 FROM made, unnest(ARRAY['east', 'west']) warehouse
$$;

-- Products 2001 to 2050 are hidden and shown again. Those above a million come and go, and no id is used twice.
DO $$ BEGIN FOR n IN 1..50 LOOP CALL add_product(); END LOOP; END $$;
ALTER SEQUENCE passing RESTART 1000000;

-- The descriptions are stored out of line, so that an update of the title leaves them out of the WAL.
ALTER TABLE products ALTER description SET STORAGE EXTERNAL;
UPDATE products SET description = repeat(description, 8) WHERE id % 10 = 0;

-- Prices are partitioned by region. The partition of the region za comes and goes.
DO $$ DECLARE expected text := pg_get_viewdef('expected_products'); BEGIN
    ALTER TABLE prices RENAME TO plain_prices;
    CREATE TABLE prices (
        LIKE plain_prices INCLUDING ALL, FOREIGN KEY (product_id) REFERENCES products ON UPDATE CASCADE ON DELETE CASCADE
    ) PARTITION BY LIST (region);
    CREATE TABLE prices_eu PARTITION OF prices FOR VALUES IN ('eu');
    CREATE TABLE prices_elsewhere PARTITION OF prices DEFAULT;
    INSERT INTO prices TABLE plain_prices;
    EXECUTE 'CREATE OR REPLACE VIEW expected_products AS ' || expected;
    DROP TABLE plain_prices;
END $$;

-- A step that does not fit what there is fails, which the writer allows for.
CREATE PROCEDURE repartition(step int) LANGUAGE plpgsql AS $$ BEGIN
    CASE step
    WHEN 0 THEN
        CREATE TABLE prices_za PARTITION OF prices FOR VALUES IN ('za');
        INSERT INTO prices SELECT id, 'za', 1 FROM products WHERE id % 20 = 0;
    WHEN 1 THEN
        ALTER TABLE prices DETACH PARTITION prices_za;
    WHEN 2 THEN
        UPDATE prices_za SET amount = amount + 1;
        ALTER TABLE prices ATTACH PARTITION prices_za FOR VALUES IN ('za');
    WHEN 3 THEN
        TRUNCATE prices_za;
        INSERT INTO prices_za SELECT id, 'za', 2 FROM products WHERE id % 30 = 0;
    WHEN 4 THEN
        DROP TABLE prices_za;
    ELSE
        CLUSTER prices_eu USING prices_eu_pkey;
    END CASE;
END $$;
