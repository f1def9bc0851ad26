package engines

import (
	"os"
	"path/filepath"
	"testing"
)

// Venv installs packages from PyPI into a virtual environment of that name, unless it is there already, and returns
// its interpreter. It needs python3.11.
func Venv(t testing.TB, name string, requirements ...string) string {
	t.Helper()
	dir := filepath.Join(CacheDir(t), "pip", name)
	python, marker := filepath.Join(dir, "bin", "python"), filepath.Join(dir, ".installed")
	installOnce(t, dir, python, "python3.11", "-m", "venv", ".")
	installOnce(t, dir, marker, python, append([]string{"-m", "pip", "install", "-q"}, requirements...)...)
	must(t, os.WriteFile(marker, nil, 0o644))
	return python
}
