-- A PostgreSQL role that can only read results. Run it as the tables' owner, after the first run.
-- After an upgrade that adds a table, run the GRANT again.
-- Then give it to people: GRANT sslvnet_reader TO someone;
CREATE ROLE sslvnet_reader NOLOGIN;
GRANT SELECT ON current_results, worklist, retakes, verdicts, runs, results, visits, parts, followed,
    sslvnet_version TO sslvnet_reader;
