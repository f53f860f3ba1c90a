# The shop's documents for flusso, with the mapping that waldex derives. It cannot make a list of one column, so each
# tag is an object with its name.
version: 1
table: products
primary_key: id
fields:
  - {long: id, required: true}
  - {text: slug, required: true, options: &keyword {fields: {keyword: {type: keyword, ignore_above: 256}}}}
  - {text: title, required: true, options: *keyword}
  - {text: description, required: false, options: *keyword}
  - {text: status, required: true, options: *keyword}
  - {timestamp: created_at, required: true, options: &lenient {ignore_malformed: true}}
  - belongs_to: seller
    table: sellers
    column: seller_id
    primary_key: id
    fields:
      - {long: id, required: true}
      - {text: name, required: true, options: *keyword}
      - {double: rating, required: false, options: *lenient}
  - belongs_to: category
    table: categories
    column: category_id
    primary_key: id
    fields:
      - {long: id, required: true}
      - {text: name, required: true, options: *keyword}
      - belongs_to: parent
        table: categories
        column: parent_id
        primary_key: id
        fields:
          - {long: id, required: true}
          - {text: name, required: true, options: *keyword}
  - has_many: prices
    table: prices
    foreign_key: product_id
    primary_key: id
    order_by: [{column: region}]
    options: &flat {type: object} # and not nested, which costs OpenSearch a document for each element
    fields:
      - {text: region, required: true, options: *keyword}
      - {double: amount, required: true, options: *lenient}
  - has_many: stock
    table: stock
    foreign_key: product_id
    primary_key: id
    order_by: [{column: warehouse}]
    options: *flat
    fields:
      - {text: warehouse, required: true, options: *keyword}
      - {long: quantity, required: true}
  - many_to_many: tags
    table: tags
    through: {table: product_tags, left_key: product_id, right_key: tag_id}
    primary_key: id
    order_by: [{column: id}]
    options: *flat
    fields:
      - {text: name, required: true, options: *keyword}
