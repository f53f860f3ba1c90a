source: {url: "${DATABASE_URL}", slot: released}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  released_books:
    table: books
    columns: [id, title, shelf, price, printed, extra]
    computed: {cheap: price < 10}
    urgent: [price]
    purge_after: 876000h # the recorded tombstone must not grow too old
    settings: {number_of_replicas: 0}
    mappings: {properties: {shelf: {type: integer}}}
    embed:
      author: {table: authors, columns: [name]}
      tags: {through: book_tags, pluck: name}
  released_authors:
    table: authors
    columns: [name]
    settings: {number_of_replicas: 0}
    embed:
      books: {pluck: title}
