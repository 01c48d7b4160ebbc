package cli

import "io"

// output remembers a failed write, because cobra drops the error of its help
// and does not tell that of its version from wrong usage.
type output struct {
	to  io.Writer
	err error
}

func (o *output) Write(data []byte) (int, error) {
	n, err := o.to.Write(data)
	if err != nil {
		o.err = err
	}
	return n, err
}
