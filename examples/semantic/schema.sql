CREATE TABLE categories (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE products (
    id          int PRIMARY KEY,
    category_id int NOT NULL REFERENCES categories,
    title       text NOT NULL,
    description text,
    price       numeric NOT NULL
);

INSERT INTO categories VALUES (1, 'Kitchen'), (2, 'Outdoors'), (3, 'Office');
INSERT INTO products VALUES
    (1, 1, 'Steel kettle', 'Boils two litres of water.', 39),
    (2, 1, 'Chef''s knife', 'Forged blade, walnut handle.', 85),
    (3, 2, 'Folding umbrella', 'Opens with one button.', 19),
    (4, 2, 'Camping lantern', 'Runs for forty hours on a charge.', 29),
    (5, 3, 'Stapler', 'Binds thirty sheets of paper.', 12),
    (6, 3, 'Desk chair', 'Adjustable height, mesh back.', 180);
