apiVersion: v1
kind: ConfigMap
metadata: {name: original, labels: {copied: "yes"}}
data: {colour: green}
