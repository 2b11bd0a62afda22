# Example Prometheus rules for `reconvoy operator --probes`. Only the leader's gauges are current.
groups:
  - name: reconvoy
    rules:
      - alert: ReconvoyHasNoLeader
        expr: absent(reconvoy_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Reconvoy operator holds the Lease, so a node in transit stays there.
      - alert: ReconvoyNodeWithoutServices
        expr: reconvoy_nodes{state=~"Unrouted|Unhealthy"} > 0 and on (instance) reconvoy_leader == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes are {{ $labels.state }}. `reconvoy status` names the pods."
      - alert: ReconvoyNeedsAttention
        expr: >-
          reconvoy_condition{type!="Ready", reason=~"Halted|Refused|Drifted|Undrainable|Invalid|Missing"} == 0
          and on (instance) reconvoy_leader == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.type }} is false, with the reason {{ $labels.reason }}. `reconvoy status` has the remedy."
      - alert: ReconvoyHandoverIsSlow
        expr: reconvoy_handover_stage{stage!~"Unknown|Proxy|Both|Replaced"} == 1 and on (instance) reconvoy_leader == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: The handover has been in the stage {{ $labels.stage }} for a day.
