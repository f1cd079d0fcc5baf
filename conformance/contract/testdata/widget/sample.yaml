apiVersion: sound.example.com/v1
kind: Widget
metadata:
  name: a
spec:
  settings: settings
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  colour: green
