package value

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestNumberHashIsThatOfBigFloat(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	for range 20_000 {
		// Rounding a run of nines carries, and a five as the eleventh digit is a tie.
		digits := [...]any{random.Int64N(1e10), random.Int64N(1000), int64(9999999999), random.Int64(), 0}[random.IntN(5)]
		exponent := [...]int{0, -1, random.IntN(40) - 25, random.IntN(800) - 400}[random.IntN(4)]
		text := fmt.Sprint("-"[:random.IntN(2)], digits, [...]string{"", "5", "5", "49", "51"}[random.IntN(5)], "e", exponent)
		n, _, err := big.ParseFloat(text, 10, 512, big.ToNearestEven)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := string(appendNumberHash(nil, new(Tree).number([]byte(text)))), n.Text('g', 10); got != want {
			t.Fatalf("%s: got %s, want %s", text, got, want)
		}
	}
}
