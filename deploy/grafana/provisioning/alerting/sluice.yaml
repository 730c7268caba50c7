# Only the last rule fires when the history is silent or cannot be read, so that one fault pages once.
apiVersion: 1
groups:
  - name: Sluice
    folder: Sluice
    interval: 1m
    rules:
      - uid: sluice-no-consumer
        title: Messages wait with no consumer
        for: 5m
        noDataState: OK
        execErrState: KeepLast
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.broker }} holds messages and has no consumer."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 300, to: 0}
            model: {kind: queues, metric: unserved, latest: true, limit: 100}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: query, conditions: [{evaluator: {type: gt, params: [0]}}]}

      - uid: sluice-oldest-message
        title: A message has waited for 15 minutes
        for: 1m
        noDataState: OK
        execErrState: KeepLast
        labels: {severity: warning}
        annotations:
          summary: "The consumers of {{ $labels.destination }} on {{ $labels.broker }} are over 15 minutes behind."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 300, to: 0}
            model: {kind: queues, metric: oldest_age, latest: true, limit: 100}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: query, conditions: [{evaluator: {type: gt, params: [900]}}]}

      - uid: sluice-slow-delivery
        title: Messages wait over 5 minutes for their delivery
        for: 0s
        noDataState: OK
        execErrState: KeepLast
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred messages of {{ $labels.destination }} on {{ $labels.broker }} waited over 5 minutes."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 300, to: 0}
            model: {kind: waits, metric: delivery_p99, limit: 100}
          - refId: peak
            datasourceUid: __expr__
            model: {type: reduce, expression: query, reducer: max, settings: {mode: dropNN}}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: peak, conditions: [{evaluator: {type: gt, params: [300]}}]}

      - uid: sluice-dead-letters
        title: Messages are dead-lettered
        for: 0s
        noDataState: OK
        execErrState: KeepLast
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.broker }} gave up messages in the last five minutes."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 300, to: 0}
            model: {kind: throughput, metric: dead_lettered, limit: 100}
          - refId: peak
            datasourceUid: __expr__
            model: {type: reduce, expression: query, reducer: max, settings: {mode: dropNN}}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: peak, conditions: [{evaluator: {type: gt, params: [0]}}]}

      - uid: sluice-zombies
        title: A connection is a zombie
        for: 1m
        noDataState: OK
        execErrState: KeepLast
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.broker }} has connections that are open and do not do their job."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 300, to: 0}
            model: {kind: zombies, metric: count, latest: true}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: query, conditions: [{evaluator: {type: gt, params: [0]}}]}

      - uid: sluice-node-down
        title: A node is down
        for: 1m
        noDataState: OK
        execErrState: KeepLast
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.broker }} has members that do not answer."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 300, to: 0}
            model: {kind: cluster, metric: nodes_down, latest: true}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: query, conditions: [{evaluator: {type: gt, params: [0]}}]}

      - uid: sluice-replica-lag
        title: A replica is far behind
        for: 5m
        noDataState: OK
        execErrState: KeepLast
        labels: {severity: critical}
        annotations:
          summary: "A node of {{ $labels.broker }} is over 10,000 log entries behind."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 300, to: 0}
            model: {kind: cluster, metric: worst_lag, latest: true}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: query, conditions: [{evaluator: {type: gt, params: [10000]}}]}

      - uid: sluice-not-observed
        title: A broker is not observed
        for: 1m
        noDataState: Alerting
        execErrState: Alerting
        labels: {severity: critical}
        annotations:
          summary: "The collector has not heard from {{ $labels.broker }} for over a minute."
        condition: above
        data:
          - refId: query
            datasourceUid: sluice
            relativeTimeRange: {from: 86400, to: 0}
            model: {kind: cluster, metric: watch}
          - refId: above
            datasourceUid: __expr__
            model: {type: threshold, expression: query, conditions: [{evaluator: {type: gt, params: [60]}}]}
