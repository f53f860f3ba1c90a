-- As Prisma makes tables: quoted capitals, text ids, enums, and join tables with the columns A and B.
-- The last columns of "Post" have names that YAML, OpenSearch or the config read in a special way.
CREATE TYPE "Role" AS ENUM ('USER', 'ADMIN');
CREATE TABLE "User" (id text PRIMARY KEY, "displayName" text, "emailAddress" text, "passwordHash" text, "APIKey" text, role "Role");
CREATE TABLE "Post" (
    id text PRIMARY KEY, "createdAt" timestamp(3), "authorId" text REFERENCES "User", author text, keywords text[],
    "null" int, "it's ""a"": #1" int, "${HOME}" int, "a.b" int, _id int, U&"two\000alines" int);
CREATE TABLE "Category" (id serial PRIMARY KEY, name text);
CREATE TABLE "_CategoryToPost" ("A" int REFERENCES "Category", "B" text REFERENCES "Post", PRIMARY KEY ("A", "B"));
CREATE TABLE "PostView" (id serial PRIMARY KEY, "postId" text REFERENCES "Post", agent text);
CREATE TABLE "ShareToken" ("postId" text PRIMARY KEY REFERENCES "Post", value text);

INSERT INTO "User" VALUES ('u1', 'one', 'hidden@example.com', 'hidden', 'hidden', 'ADMIN');
INSERT INTO "Post" VALUES ('p1', '2024-01-02', 'u1', 'guest', '{a}', 1, 2, 3, 4, 5, 6);
INSERT INTO "Category" VALUES (1, 'news');
INSERT INTO "_CategoryToPost" VALUES (1, 'p1');
INSERT INTO "PostView" VALUES (1, 'p1', 'hidden');
INSERT INTO "ShareToken" VALUES ('p1', 'hidden');
