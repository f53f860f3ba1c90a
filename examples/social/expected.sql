-- What waldex.yaml means, in SQL. The stand-in for stripHTML is enough for one paragraph with no entity but &amp;,
-- and the hashtags' pattern for Latin letters.

CREATE VIEW expected_documents AS
SELECT p.id::text AS id,
    jsonb_build_object(
        'id', p.id, 'text', plain,
        'hashtags', ARRAY(SELECT DISTINCT m[1] COLLATE "C" FROM regexp_matches(lower(plain), '#([a-zà-ÿ0-9_]+)', 'g') m ORDER BY 1),
        'author', jsonb_build_object('id', a.id, 'handle', a.handle),
        'photos', ARRAY(SELECT caption FROM photos WHERE id = ANY (p.photo_ids) ORDER BY array_position(p.photo_ids, id)),
        'poll', (SELECT question FROM polls WHERE p.subject_type = 'Poll' AND id = p.subject_id),
        'link', (SELECT title FROM links WHERE p.subject_type = 'Link' AND id = p.subject_id),
        'likes', (SELECT count(*) FROM likes WHERE target_type = 'Post' AND target_id = p.id),
        'replies', (SELECT count(*) FROM posts WHERE reply_to_id = p.id AND visibility = 'public' AND deleted_at IS NULL)
    ) AS doc
FROM posts p
JOIN accounts a ON a.id = p.account_id AND a.suspended_at IS NULL,
    replace(regexp_replace(p.html, '<[^>]*>', '', 'g'), '&amp;', '&') plain
WHERE p.visibility = 'public' AND p.deleted_at IS NULL;
