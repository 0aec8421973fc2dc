topology: shop.yaml
workload: light.yaml
duration: 1s
settle: 0
