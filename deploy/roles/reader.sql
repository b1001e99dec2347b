-- A PostgreSQL role that can only read results. Run it as the tables' owner, after the first run.
-- Then give it to people: GRANT sslvnet_reader TO someone;
CREATE ROLE sslvnet_reader NOLOGIN;
GRANT SELECT ON current_results, worklist, runs, results, visits, parts, sslvnet_version TO sslvnet_reader;
