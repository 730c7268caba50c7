<clickhouse>
  <timezone>UTC</timezone>
  <!-- This limit would refuse inserts as readily as queries, so it is only a last resort. The readers have their own. -->
  <max_server_memory_usage>$lastResort</max_server_memory_usage>
  <memory_worker_purge_dirty_pages_threshold_ratio>0.04</memory_worker_purge_dirty_pages_threshold_ratio>
  <memory_worker_period_ms>50</memory_worker_period_ms>
  <!-- The cgroup also holds the broker. -->
  <memory_worker_use_cgroup>false</memory_worker_use_cgroup>
  <merges_mutations_memory_usage_soft_limit>$merges</merges_mutations_memory_usage_soft_limit>
  <mark_cache_size>$cache</mark_cache_size>
  <query_condition_cache_size>0</query_condition_cache_size>
  <background_pool_size>2</background_pool_size>
  <background_merges_mutations_concurrency_ratio>1</background_merges_mutations_concurrency_ratio>
  <storage_configuration><disks><default><keep_free_space_bytes>$keepFree</keep_free_space_bytes></default></disks></storage_configuration>
  <users_config>config.xml</users_config>
  <merge_tree>
    <!-- Inserts are not synced, so a power cut may tear the latest parts. The rest must still load. -->
    <max_suspicious_broken_parts>100000</max_suspicious_broken_parts>
    <!-- Parts that have been merged stay until the new one is on disk, and no longer. -->
    <min_rows_to_fsync_after_merge>$syncMerges</min_rows_to_fsync_after_merge>
    <old_parts_lifetime>$linger</old_parts_lifetime>
    <merge_tree_clear_old_parts_interval_seconds>1</merge_tree_clear_old_parts_interval_seconds>
    <cleanup_delay_period>1</cleanup_delay_period>
    <cleanup_delay_period_random_add>0</cleanup_delay_period_random_add>
    <max_cleanup_delay_period>2</max_cleanup_delay_period>
    <max_bytes_to_merge_at_max_space_in_pool>$largestPart</max_bytes_to_merge_at_max_space_in_pool>
    <!-- Each file of a small part costs a block, and each merge writes its rows again. -->
    <write_marks_for_substreams_in_compact_parts>false</write_marks_for_substreams_in_compact_parts>
    <merge_selector_base>$partsPerMerge</merge_selector_base>
    <!-- A merge holds a block of each part, and a buffer for each column. -->
    <max_parts_to_merge_at_once>10</max_parts_to_merge_at_once>
    <merge_max_block_size_bytes>1048576</merge_max_block_size_bytes>
    <index_granularity_bytes>2097152</index_granularity_bytes>
    <max_compress_block_size>131072</max_compress_block_size>
    <number_of_free_entries_in_pool_to_lower_max_size_of_merge>1</number_of_free_entries_in_pool_to_lower_max_size_of_merge>
    <number_of_free_entries_in_pool_to_execute_mutation>1</number_of_free_entries_in_pool_to_execute_mutation>
    <number_of_free_entries_in_pool_to_execute_optimize_entire_partition>1</number_of_free_entries_in_pool_to_execute_optimize_entire_partition>
  </merge_tree>
  <access_control_improvements>
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
  </access_control_improvements>
  <profiles>
    <default>
      <max_threads>2</max_threads>
      <min_insert_block_size_bytes>16777216</min_insert_block_size_bytes>
      <max_read_buffer_size_local_fs>65536</max_read_buffer_size_local_fs>
      <input_format_parallel_parsing>0</input_format_parallel_parsing>
      <output_format_parallel_formatting>0</output_format_parallel_formatting>
      <compile_expressions>0</compile_expressions>
      <compile_aggregate_expressions>0</compile_aggregate_expressions>
      <compile_sort_description>0</compile_sort_description>
      <!-- Even the smallest allocations count, so that no limit is passed unseen. -->
      <max_untracked_memory>1048576</max_untracked_memory>
    </default>
    <!-- Readers cannot take the memory that recording needs. What is too large for theirs goes through the disk. -->
    <reading>
      <profile>default</profile>
      <max_memory_usage>$query</max_memory_usage>
      <max_memory_usage_for_user>$readers</max_memory_usage_for_user>
      <max_bytes_before_external_group_by>$spill</max_bytes_before_external_group_by>
      <max_bytes_before_external_sort>$spill</max_bytes_before_external_sort>
      <max_bytes_ratio_before_external_group_by>0</max_bytes_ratio_before_external_group_by>
      <max_bytes_ratio_before_external_sort>0</max_bytes_ratio_before_external_sort>
      <max_temporary_data_on_disk_size_for_user>$temporary</max_temporary_data_on_disk_size_for_user>
      <min_free_disk_space_for_temporary_data>$keepFree</min_free_disk_space_for_temporary_data>
    </reading>
    <!-- The engine boots as "default", which cannot have a password, so that user can do nothing else. -->
    <boot>
      <max_ast_elements>2</max_ast_elements>
      <constraints><max_ast_elements><readonly/></max_ast_elements></constraints>
    </boot>
  </profiles>
  <users>
    <default>
      <no_password/>
      <profile>boot</profile>
      <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
    </default>
    <writer>
      <password_sha256_hex>$writerHash</password_sha256_hex>
      <profile>default</profile>
      <grants>
        <query>GRANT ALL ON $database.*</query>
        <query>GRANT SELECT ON system.numbers</query>
        <query>GRANT SELECT ON system.parts</query>
        <query>GRANT SYSTEM MERGES ON *.*</query>
        <query>GRANT TABLE ENGINE ON MergeTree, TABLE ENGINE ON ReplacingMergeTree</query>
        <query>GRANT TABLE ENGINE ON AggregatingMergeTree, TABLE ENGINE ON SummingMergeTree</query>
      </grants>
    </writer>
    <reader>
      <password_sha256_hex>$readerHash</password_sha256_hex>
      <profile>reading</profile>
      <grants>
        <query>GRANT SELECT, SHOW ON $database.*</query>
        <query>GRANT SELECT ON system.numbers</query>
      </grants>
    </reader>
  </users>
</clickhouse>
