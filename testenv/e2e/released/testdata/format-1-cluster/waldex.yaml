source: {url: "${DATABASE_URL}", slot: released}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  released_books:
    table: books
    columns: [title]
    settings: &single {number_of_replicas: 0}
    embed:
      author: {table: authors, pluck: name}
  released_authors:
    table: authors
    columns: [name]
    settings: *single
    embed:
      books: {pluck: title}
  released_titles: {table: books, columns: [title], settings: *single, deletes: tombstone}
  released_orders:
    table: orders
    columns: [id]
    settings: *single
    where: state != "gone"
    computed: {cents: int(amount * 100)}
  released_badges: {table: badges, columns: [rank], settings: *single, where: rank != "Guest"}
  released_notes: {table: notes, columns: [body], settings: *single}
  released_people: {table: people, columns: [age], settings: *single}
  released_places: {table: places, columns: [spot], settings: *single}
  released_prices: {table: prices, columns: [yen], settings: *single}
