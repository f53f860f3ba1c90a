INSERT INTO users VALUES (1, 'mira'), (2, 'tom'), (3, 'ines'), (4, 'kofi');

INSERT INTO groups VALUES (1, NULL, 'acme'), (2, 1, 'mobile'), (3, NULL, 'partners');
INSERT INTO projects VALUES (1, 2, 'app', false), (2, 1, 'website', true);

INSERT INTO memberships VALUES
    ('Group', 1, 1, NULL),
    ('Group', 2, 2, NULL),
    ('Group', 3, 4, NULL),
    ('Project', 1, 3, now() + interval '30 days'),
    ('Project', 2, 4, now() - interval '1 day');

INSERT INTO issues VALUES
    (1, 1, 1, NULL, 'Crash at login', false),
    (2, 1, 2, 1, 'Find the cause', false),
    (3, 1, 2, 2, 'Collect the logs', false),
    (4, 2, 3, NULL, 'Login page leaks names', true),
    (5, 2, 1, NULL, 'Login button is too small', false);

INSERT INTO labels VALUES (1, 'bug'), (2, 'urgent');
INSERT INTO issue_labels VALUES (1, 2, 1), (1, 1, 2), (4, 1, 1);
INSERT INTO time_entries VALUES (1, 1, 1.50), (2, 1, 0.25);
