// Everything goes through wrappers.h. On the simulator, a kernel's time follows its number of teams.
#include "wrappers.h"

enum : short { STEPS = 12, LIGHT = 200, HEAVY = 800 };

int main() {
  // site: field
  Array field(1 << 18);
  // site: table
  Array table(1 << 20);
  double *f = field.data();
  const double *t = table.data();
  // site: send_field
  send(field);
  for (int step = 0; step < STEPS; step++) {
    // site: send_table
    send(table);
    // site: light
    forall(LIGHT, [=](int i) { f[i] += t[i]; });
    // site: heavy
    forall(HEAVY, [=](int i) { f[i] *= 2; });
  }
}
