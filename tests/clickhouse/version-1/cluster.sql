CREATE DATABASE IF NOT EXISTS `frozen` ON CLUSTER 'team';
CREATE TABLE IF NOT EXISTS `frozen`.record_rows_local ON CLUSTER 'team' (run LowCardinality(String), ts_us Int64 CODEC(Delta, ZSTD(1)), id String, type LowCardinality(String), span String, source LowCardinality(String),
        call UInt64, scope LowCardinality(String), host LowCardinality(String), file LowCardinality(String), place Int64 CODEC(Delta, ZSTD(1)),
        line String CODEC(ZSTD(1)), folded String CODEC(ZSTD(1)),
        key UInt64 MATERIALIZED cityHash64(if(id = '', line, id)) CODEC(NONE),
        arrived_us Int64 MATERIALIZED toUnixTimestamp64Micro(now64(6)) CODEC(ZSTD(1)),
        INDEX by_time ts_us TYPE minmax, INDEX by_arrival arrived_us TYPE minmax) ENGINE ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/frozen/record_rows', '{replica}') ORDER BY (run, ts_us, key) SETTINGS index_granularity = 1024;
CREATE TABLE IF NOT EXISTS `frozen`.record_rows ON CLUSTER 'team' AS `frozen`.record_rows_local
                  ENGINE Distributed('team', 'frozen', 'record_rows_local', cityHash64(run, if(run = '', ts_us, 0))) COMMENT 'afterlog 1';
CREATE TABLE IF NOT EXISTS `frozen`.content_rows_local ON CLUSTER 'team' (key String, family String, depth UInt32, line String CODEC(ZSTD(1)), folded String CODEC(ZSTD(1)),
        size UInt32 MATERIALIZED length(line),
        nearness UInt32 MATERIALIZED bitNot(depth)) ENGINE ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/frozen/content_rows', '{replica}', nearness) ORDER BY (key, family) SETTINGS index_granularity = 64;
CREATE TABLE IF NOT EXISTS `frozen`.content_rows ON CLUSTER 'team' AS `frozen`.content_rows_local
                  ENGINE Distributed('team', 'frozen', 'content_rows_local', cityHash64(key)) COMMENT 'afterlog 1';
CREATE TABLE IF NOT EXISTS `frozen`.run_rows_local ON CLUSTER 'team' (id String, version UInt64, scope LowCardinality(String), status LowCardinality(String), start_us Int64, end_us Int64,
        session String, agents Array(LowCardinality(String)), hosts Array(LowCardinality(String)), writers Array(String),
        stand_in Bool, calls Array(String), replayed Array(String), body String CODEC(ZSTD(1)),
        spend Array(Tuple(
            model LowCardinality(Nullable(String)), provider LowCardinality(Nullable(String)), tier LowCardinality(Nullable(String)), at_us Int64, context UInt32,
            state LowCardinality(String), calls Int64, partial_calls Int64, input Int64, output Int64, cache_read Int64, cache_write Int64, cache_write_1h Int64))) ENGINE ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/frozen/run_rows', '{replica}', version) ORDER BY (id) SETTINGS index_granularity = 256;
CREATE TABLE IF NOT EXISTS `frozen`.run_rows ON CLUSTER 'team' AS `frozen`.run_rows_local
                  ENGINE Distributed('team', 'frozen', 'run_rows_local', cityHash64(id)) COMMENT 'afterlog 1';
CREATE TABLE IF NOT EXISTS `frozen`.span_rows_local ON CLUSTER 'team' (run LowCardinality(String), id String, version UInt64, parent Nullable(String), scope LowCardinality(String),
        kind LowCardinality(String), name String CODEC(ZSTD(1)), status LowCardinality(String), writer LowCardinality(String), start_us Int64,
        duration_ms Nullable(Float64), error Nullable(String), depth UInt32, agent LowCardinality(Nullable(String)),
        stage LowCardinality(Nullable(String)), source LowCardinality(Nullable(String)), attempt Nullable(UInt32), model LowCardinality(Nullable(String)),
        provider LowCardinality(Nullable(String)), tier LowCardinality(Nullable(String)), duplicate UInt8, tokens Array(Int64),
        findings Nullable(String), artifacts String CODEC(ZSTD(1)), data String CODEC(ZSTD(1))) ENGINE ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/frozen/span_rows', '{replica}', version) ORDER BY (run, id) SETTINGS index_granularity = 8192;
CREATE TABLE IF NOT EXISTS `frozen`.span_rows ON CLUSTER 'team' AS `frozen`.span_rows_local
                  ENGINE Distributed('team', 'frozen', 'span_rows_local', cityHash64(run)) COMMENT 'afterlog 1';
CREATE TABLE IF NOT EXISTS `frozen`.call_rows_local ON CLUSTER 'team' (call UInt64, run String) ENGINE ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/frozen/call_rows', '{replica}') ORDER BY (call, run) SETTINGS index_granularity = 256;
CREATE TABLE IF NOT EXISTS `frozen`.call_rows ON CLUSTER 'team' AS `frozen`.call_rows_local
                  ENGINE Distributed('team', 'frozen', 'call_rows_local', cityHash64(call)) COMMENT 'afterlog 1';
CREATE TABLE IF NOT EXISTS `frozen`.writer_rows_local ON CLUSTER 'team' (store String, writer String, status LowCardinality(String),
        seen_us Int64 MATERIALIZED if(status = 'unfinished', 0, toUnixTimestamp64Micro(now64(6)))) ENGINE ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/frozen/writer_rows', '{replica}', seen_us) ORDER BY (store, writer) SETTINGS index_granularity = 1024;
CREATE TABLE IF NOT EXISTS `frozen`.writer_rows ON CLUSTER 'team' AS `frozen`.writer_rows_local
                  ENGINE Distributed('team', 'frozen', 'writer_rows_local', cityHash64(store)) COMMENT 'afterlog 1';
CREATE TABLE IF NOT EXISTS `frozen`.progress_rows_local ON CLUSTER 'team' (store String, path String, done Int64, ending Int64, at_us Int64 MATERIALIZED toUnixTimestamp64Micro(now64(6))) ENGINE ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/frozen/progress_rows', '{replica}', at_us) ORDER BY (store, path) SETTINGS index_granularity = 1024;
CREATE TABLE IF NOT EXISTS `frozen`.progress_rows ON CLUSTER 'team' AS `frozen`.progress_rows_local
                  ENGINE Distributed('team', 'frozen', 'progress_rows_local', cityHash64(store)) COMMENT 'afterlog 1';
