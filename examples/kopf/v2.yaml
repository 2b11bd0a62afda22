apiVersion: example.com/v1
kind: Greeter
metadata: {name: web}
spec: {greeting: Goodbye}
