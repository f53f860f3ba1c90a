INSERT INTO accounts VALUES (1, 'mira', 'mira@example.com'), (2, 'tom', 'tom@example.com'), (3, 'ines', 'ines@example.com');

INSERT INTO photos VALUES (1, 'A crab'), (2, 'The shore at dawn');
INSERT INTO polls VALUES (1, 'Swim or walk?');
INSERT INTO links VALUES (1, 'Tide tables');

INSERT INTO posts VALUES
    (1, 1, '<p>Low tide &amp; <b>sun</b> #Beach #walk #café</p>', '{2,1}', 'Poll', 1, NULL, 'public'),
    (2, 2, '<p>Here are the times. #beach #BEACH</p>', '{}', 'Link', 1, 1, 'public'),
    (3, 3, '<p>Meet at the pier?</p>', '{}', NULL, NULL, 1, 'direct');

INSERT INTO likes VALUES (2, 'Post', 1), (3, 'Post', 1), (1, 'Photo', 2);
