source:
  url: ${DATABASE_URL}

opensearch:
  url: ${OPENSEARCH_URL}

indexes:
  products:
    table: products
    columns: [id, list_price]
    where: available_at <= now()
    spread: [attributes]          # color and litres become fields
    embed:
      currency: {table: settings, join: {}, as: object, pluck: currency}
      brand: {table: brands, join: {"int(supplier.brand_id)": id}, pluck: name}
      name_en: {table: translations, where: locale == "en", as: object, pluck: name}
      german: {table: translations, where: locale == "de", as: object, pluck: name}
      offer:                      # the best that runs now
        table: offers
        columns: [price, ends_at]
        where: starts_at <= now() && ends_at > now()
        order_by: [price]
        as: object
      stores:                     # those that have it
        through: {table: stock, where: quantity > 0}
        columns: [town]
        computed:
          location: "{lat: latitude, lon: longitude}"
    computed:
      name_de: german ?? name_en
      price: offer.price ?? list_price
    exclude: [german]
    mappings:
      properties:
        name_en: {type: text, analyzer: english}
        name_de: {type: text, analyzer: german}
        color: {type: keyword}
        litres: {type: float}
        stores:
          properties:
            location: {type: geo_point}
