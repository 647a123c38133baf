# The values that have no default.
image: {repository: registry.example/statemill, tag: "1.0"}
blobs: {url: "s3://statemill?region=us-east-1"}
