source:
  url: ${DATABASE_URL}

opensearch:
  url: ${OPENSEARCH_URL}

indexes:
  posts:
    table: posts
    columns: [id]
    where: visibility == "public" && deleted_at == nil && author != nil
    embed:
      author: {table: accounts, where: suspended_at == nil, columns: [id, handle]}
      photos: {join: {photo_ids: id}, order_by: array, pluck: caption}
      poll: {table: polls, join: {subject_id: id}, when: subject_type == "Poll", pluck: question}
      link: {table: links, join: {subject_id: id}, when: subject_type == "Link", pluck: title}
      likes: {join: {id: target_id}, where: target_type == "Post", aggregate: count}
      replies:
        table: posts
        join: {id: reply_to_id}
        where: visibility == "public" && deleted_at == nil
        aggregate: count
    computed:
      text: stripHTML(html)
      hashtags: 'sort(uniq(matchAll(lower(text), "#([\\pL\\pM\\pN_]+)")))'
    mappings:
      properties:
        hashtags: {type: keyword}
