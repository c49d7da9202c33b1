CALL sys.create_tag('default.wide', 'first');
ALTER TABLE wide MODIFY n BIGINT;
DELETE FROM wide WHERE id = 3;
ALTER TABLE evolving ADD note STRING;
UPDATE evolving SET note = 'noted' WHERE id = 1;
DELETE FROM evolving WHERE id = 3;
CALL sys.create_global_index('default.evolving', 'id', 'btree');
