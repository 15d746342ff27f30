CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 120000)
INSERT INTO orders SELECT i, 'customer ' || (i * 7919 % 10007), printf('%.*c', i % 300, 'x') FROM n;
CREATE INDEX by_customer ON orders(customer);
UPDATE orders SET note = json_object('id', id, 'note', upper(note)) WHERE id % 3 = 0;
DELETE FROM orders WHERE id % 7 = 0;
SELECT customer, count(*), length(group_concat(note)) FROM orders GROUP BY customer;
SELECT sum(length(note ->> 'note')) FROM orders WHERE id % 3 = 0;
PRAGMA integrity_check;
