module franz-go-loop

go 1.26.0

require (
	github.com/tidwall/gjson v1.22.1
	github.com/twmb/franz-go v1.22.5
)

require (
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/pierrec/lz4/v4 v4.1.34 // indirect
	github.com/tidwall/match v1.2.2 // indirect
	github.com/tidwall/pretty v1.3.2 // indirect
	github.com/twmb/franz-go/pkg/kmsg v1.15.3 // indirect
)
