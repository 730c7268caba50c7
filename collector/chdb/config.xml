<clickhouse>
  <timezone>UTC</timezone>
  <max_server_memory_usage>3221225472</max_server_memory_usage>
  <mark_cache_size>134217728</mark_cache_size>
  <users_config>config.xml</users_config>
  <!-- Inserts are not synced, so a power cut may tear the latest parts. The rest must still load. -->
  <merge_tree><max_suspicious_broken_parts>100000</max_suspicious_broken_parts></merge_tree>
  <access_control_improvements>
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
  </access_control_improvements>
  <profiles>
    <default/>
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
        <query>GRANT TABLE ENGINE ON MergeTree, TABLE ENGINE ON ReplacingMergeTree</query>
        <query>GRANT TABLE ENGINE ON AggregatingMergeTree, TABLE ENGINE ON SummingMergeTree</query>
      </grants>
    </writer>
    <reader>
      <password_sha256_hex>$readerHash</password_sha256_hex>
      <profile>default</profile>
      <grants>
        <query>GRANT SELECT, SHOW ON $database.*</query>
        <query>GRANT SELECT ON system.numbers</query>
      </grants>
    </reader>
  </users>
</clickhouse>
