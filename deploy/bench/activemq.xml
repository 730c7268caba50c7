<!-- ActiveMQ as a peer. It syncs before it confirms, and discards nothing for slow subscribers. -->
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:mq="http://activemq.apache.org/schema/core">
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>
  <mq:broker dataDirectory="data" useJmx="false" schedulerSupport="${delays}">
    <mq:transportConnectors>
      <mq:transportConnector uri="tcp://${openwire}?transport.tcpNoDelay=true"/>
      <mq:transportConnector uri="stomp://${stomp}?transport.tcpNoDelay=true"/>
      <mq:transportConnector uri="amqp://${amqp}?transport.tcpNoDelay=true"/>
    </mq:transportConnectors>
    <mq:persistenceAdapter>
      <mq:kahaDB directory="data/store" preallocationStrategy="zeros" journalDiskSyncStrategy="always"/>
    </mq:persistenceAdapter>
    <mq:destinationPolicy>
      <mq:policyMap>
        <mq:defaultEntry>
          <mq:policyEntry optimizedDispatch="true" prioritizedMessages="${priorities}"/>
        </mq:defaultEntry>
      </mq:policyMap>
    </mq:destinationPolicy>
    <mq:systemUsage>
      <mq:systemUsage>
        <mq:memoryUsage><mq:memoryUsage percentOfJvmHeap="70"/></mq:memoryUsage>
      </mq:systemUsage>
    </mq:systemUsage>
  </mq:broker>
</beans>
