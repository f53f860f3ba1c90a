source:
  url: ${DATABASE_URL}
opensearch:
  url: ${OPENSEARCH_URL}
embedders:
  local:
    url: ${EMBEDDER_URL}

indexes:
  products:
    table: products
    columns: [id, title, description, price]
    embed:
      category: {table: categories, pluck: name}
    vectors:
      embedding:
        embedder: local
        model: all-MiniLM-L6-v2
        dimensions: 384
        text: category + ". " + title + ". " + (description ?? "")
