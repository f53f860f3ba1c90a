source:
  url: ${DATABASE_URL}

opensearch:
  url: ${OPENSEARCH_URL}

indexes:
  issues:
    table: issues
    id: "issue_{id}"
    routing: "project_{project_id}"
    columns: [id, project_id, title]
    embed:
      project:
        table: projects
        columns: [name, public]
        embed:
          members:
            table: memberships
            join: {id: scope_id}
            where: scope_type == "Project" && (expires_at == nil || expires_at > now())
            pluck: user_id
          groups:                 # the project's group, then its parent, and so on
            recurse: {parent_id: id}
            columns: [name]
            embed:
              members:
                table: memberships
                join: {id: scope_id}
                where: scope_type == "Group" && (expires_at == nil || expires_at > now())
                pluck: user_id
      labels: {through: {table: issue_labels, order_by: [position]}, pluck: name}
      subtasks: {table: issues, join: {id: parent_id}, recurse: {id: parent_id}, pluck: id}
      hours: {table: time_entries, aggregate: sum(hours)}
    computed:
      path: join(reverse(map(project.groups, .name)), "/") + "/" + project.name
      public: project.public && !confidential
      readers: sort(uniq(concat([author_id], project.members, flatten(map(project.groups, .members)))))
    exclude: [project]
    settings: {number_of_shards: 3}
    mappings:
      properties:
        path: {type: keyword}
        readers: {type: long}
