<!-- Artemis as a peer, tuned by its manual. It syncs before it confirms, which is its default. -->
<configuration xmlns="urn:activemq">
  <core xmlns="urn:activemq:core">
    <security-enabled>false</security-enabled>
    <jmx-management-enabled>false</jmx-management-enabled>
    <!-- Without libaio, it falls back to NIO. -->
    <journal-type>ASYNCIO</journal-type>
    <journal-buffer-timeout>${sync}</journal-buffer-timeout>
    <journal-min-files>10</journal-min-files>
    <journal-pool-files>100</journal-pool-files>
    <global-max-size>400MB</global-max-size>
    <max-disk-usage>-1</max-disk-usage>
    <acceptors>
      <acceptor name="stomp">tcp://${stomp}?protocols=STOMP;anycastPrefix=/queue/;multicastPrefix=/topic/;stompMinLargeMessageSize=400000</acceptor>
      <acceptor name="amqp">tcp://${amqp}?protocols=AMQP;anycastPrefix=queue://;multicastPrefix=topic://;amqpMinLargeMessageSize=400000</acceptor>
      <acceptor name="openwire">tcp://${openwire}?protocols=OPENWIRE;supportAdvisory=false</acceptor>
    </acceptors>
  </core>
</configuration>
