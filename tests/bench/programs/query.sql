CREATE TABLE items AS
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 800000)
    SELECT n, n * 7919 % 100003 AS kind, hex(n * n) AS name FROM numbers;
CREATE INDEX by_kind ON items(kind);
SELECT count(DISTINCT a.name) FROM items AS a JOIN items AS b ON a.n = b.kind;
