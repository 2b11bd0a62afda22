# A proxy that wants a login, and a site behind it that nothing else can reach.
apiVersion: v1
kind: Pod
metadata: {name: proxy, labels: {app: proxy}}
spec:
  terminationGracePeriodSeconds: 0
  hostAliases: [{ip: 127.0.0.1, hostnames: [site.example.com]}]
  containers:
    - name: proxy
      image: localhost/tools:local
      readinessProbe: {tcpSocket: {port: 3128}, periodSeconds: 2}
      workingDir: /tmp
      command: [sh, -ec]
      args:
        - |
          new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
          $new -subj /CN=private -keyout ca.key -out ca.crt
          $new -subj /CN=site.example.com -keyout site.key -out site.crt -CA ca.crt -CAkey ca.key
          echo "behind the proxy" >page
          openssl s_server -WWW -accept 127.0.0.1:443 -key site.key -cert site.crt &
          printf 'Port 3128\nBasicAuth svc secret\n' >settings
          exec tinyproxy -d -c settings
---
apiVersion: v1
kind: Service
metadata: {name: proxy}
spec: {clusterIP: 10.96.0.31, selector: {app: proxy}, ports: [{port: 3128}]}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: kube-system}
stringData: {username: svc, password: secret}
