apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sandfleet
  namespace: sandfleet
spec:
  serviceName: sandfleet-daemons
  selector:
    matchLabels:
      app.kubernetes.io/name: sandfleet
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sandfleet
    spec:
      serviceAccountName: sandfleet
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90 # Above server.drain_notice_s plus server.drain_s.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sandfleet
          image: sandfleet:0.1.0
          command: [sandfleet, serve, --name, d$(ORDINAL), --config, /etc/sandfleet/sandfleet.toml]
          env:
            - name: SANDFLEET_DATA_DIR
              value: /var/lib/sandfleet
            - name: SANDFLEET_GUEST_IMAGE
              value: sandfleet:0.1.0
            - name: ORDINAL
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          # For SANDFLEET_API_KEY, the clouds' keys and the tools' secrets.
          envFrom:
            - secretRef:
                name: sandfleet
                optional: true
          ports:
            - name: http
              containerPort: 7411
          # A migration copies the ledger first, which for a large one takes minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 1800
          # Not /healthz: a daemon that has all its connections in use answers that with 429.
          livenessProbe:
            tcpSocket: {port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/sandfleet}
            - {name: config, mountPath: /etc/sandfleet, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: sandfleet
        - name: tmp
          emptyDir: {}
  # SQLite needs a block device or a local disk, and not NFS.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: v1
kind: Service
metadata:
  name: sandfleet
  namespace: sandfleet
spec:
  selector:
    app.kubernetes.io/name: sandfleet
  ports:
    - {name: http, port: 7411}
---
# sandfleet-N.sandfleet-daemons reaches the daemon named dN, also while that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: sandfleet-daemons
  namespace: sandfleet
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sandfleet
  ports:
    - {name: http, port: 7411}
