-- What the reader relies on: each product has 100 in stock, and its title ends in its price in the region eu.
UPDATE stock SET quantity = 50;
UPDATE prices SET amount = 1 WHERE region = 'eu';
UPDATE products SET title = 'Kettle 1';

-- Products above a million come and go, and no id is used twice.
CREATE SEQUENCE passing START 1000000;

CREATE PROCEDURE add_product() LANGUAGE sql AS $$
    WITH made AS (
        INSERT INTO products (id, seller_id, category_id, slug, title)
        SELECT n, 1 + n % 20, 1 + n % 200, 'passing-' || n, 'Kettle 1' FROM nextval('passing') n RETURNING id
    ), priced AS (
        INSERT INTO prices SELECT id, 'eu', 1 FROM made
    )
    INSERT INTO stock SELECT id, warehouse, 50 FROM made, unnest(ARRAY['east', 'west']) warehouse
$$;

-- The descriptions are stored out of line, so that an update of the title leaves them out of the WAL.
ALTER TABLE products ALTER description SET STORAGE EXTERNAL;
UPDATE products SET description = repeat(description, 8) WHERE id % 10 = 0;
