apiVersion: files.example.com/v1
kind: File
metadata:
  name: greeting
spec:
  forProvider:
    name: greeting.txt
    content: |
      Hello from Kubernetes.
    mode: "0644"
