-- A shop in two languages, with stores to collect from, and offers that start and end at set times.

CREATE TABLE settings (
    id       boolean PRIMARY KEY DEFAULT true CHECK (id),  -- one row
    currency text NOT NULL
);

CREATE TABLE brands (
    id   bigint PRIMARY KEY,
    name text NOT NULL
);

CREATE TABLE products (
    id           bigint PRIMARY KEY,
    list_price   numeric(8, 2) NOT NULL,
    available_at timestamptz NOT NULL,
    attributes   jsonb NOT NULL DEFAULT '{}',
    supplier     jsonb NOT NULL DEFAULT '{}'
);

CREATE TABLE translations (
    product_id bigint REFERENCES products ON DELETE CASCADE,
    locale     text,
    name       text NOT NULL,
    PRIMARY KEY (product_id, locale)
);

CREATE TABLE offers (
    id         bigint PRIMARY KEY,
    product_id bigint NOT NULL REFERENCES products ON DELETE CASCADE,
    price      numeric(8, 2) NOT NULL,
    starts_at  timestamptz NOT NULL,
    ends_at    timestamptz NOT NULL
);

CREATE TABLE stores (
    id        bigint PRIMARY KEY,
    town      text NOT NULL,
    latitude  numeric NOT NULL,
    longitude numeric NOT NULL
);

CREATE TABLE stock (
    product_id bigint REFERENCES products ON DELETE CASCADE,
    store_id   bigint REFERENCES stores,
    quantity   integer NOT NULL,
    PRIMARY KEY (product_id, store_id)
);
