package config

// Values is c without the text that it was read from.
func (c Config) Values() Config {
	c.sources = sources{}
	return c
}
