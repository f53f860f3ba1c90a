-- What waldex.yaml means, in SQL.

CREATE VIEW expected_documents AS
WITH RECURSIVE above (project_id, group_id, height) AS (
    SELECT id, group_id, 0 FROM projects
    UNION ALL
    SELECT project_id, parent_id, height + 1 FROM above JOIN groups ON id = group_id WHERE parent_id IS NOT NULL
), below (top, id) AS (
    SELECT parent_id, id FROM issues
    UNION
    SELECT top, issues.id FROM below JOIN issues ON parent_id = below.id
)
SELECT 'issue_' || i.id AS id,
    jsonb_build_object(
        'id', i.id, 'project_id', p.id, 'title', i.title, 'public', p.public AND NOT i.confidential,
        'path', (SELECT string_agg(name, '/' ORDER BY height DESC) FROM above JOIN groups ON id = group_id WHERE project_id = p.id)
            || '/' || p.name,
        'readers', ARRAY(
            SELECT i.author_id
            UNION
            SELECT user_id FROM memberships
            WHERE (expires_at IS NULL OR expires_at > now()) AND (scope_type = 'Project' AND scope_id = p.id
                OR scope_type = 'Group' AND scope_id IN (SELECT group_id FROM above WHERE project_id = p.id))
            ORDER BY 1),
        'labels', ARRAY(SELECT name FROM issue_labels JOIN labels ON id = label_id WHERE issue_id = i.id ORDER BY position, id),
        'subtasks', ARRAY(SELECT id FROM below WHERE top = i.id ORDER BY id),
        'hours', (SELECT sum(hours) FROM time_entries WHERE issue_id = i.id)
    ) AS doc
FROM issues i
JOIN projects p ON p.id = i.project_id;
